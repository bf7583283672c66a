# Sent only in a replay, which waits for its slowest consumer.

builtin_interfaces/Time stamp
string boot_id
uint64 sequence

string node
uint64 readings  # how many this node has taken in
uint64 frames    # how many this node has finished with
