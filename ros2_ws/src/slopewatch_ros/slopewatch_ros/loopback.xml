<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS with every socket on 127.0.0.1. Shared memory is off: logging out of SSH can delete it. -->
<dds xmlns="http://www.eprosima.com">
  <profiles>
    <transport_descriptors>
      <transport_descriptor>
        <transport_id>udp_on_loopback</transport_id>
        <type>UDPv4</type>
        <maxInitialPeersRange>48</maxInitialPeersRange>
        <interfaceWhiteList>
          <address>127.0.0.1</address>
        </interfaceWhiteList>
      </transport_descriptor>
    </transport_descriptors>
    <participant profile_name="slopewatch" is_default_profile="true">
      <rtps>
        <useBuiltinTransports>false</useBuiltinTransports>
        <userTransports>
          <transport_id>udp_on_loopback</transport_id>
        </userTransports>
        <builtin>
          <metatrafficUnicastLocatorList>
            <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
          </metatrafficUnicastLocatorList>
          <initialPeersList>
            <locator><udpv4><address>127.0.0.1</address></udpv4></locator>
          </initialPeersList>
        </builtin>
      </rtps>
    </participant>
    <!-- A lost datagram is noticed at the next heartbeat, which by default is 3 s away. -->
    <data_writer profile_name="slopewatch_writer" is_default_profile="true">
      <times>
        <heartbeatPeriod><sec>0</sec><nanosec>200000000</nanosec></heartbeatPeriod>
      </times>
    </data_writer>
  </profiles>
</dds>
