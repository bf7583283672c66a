from slopewatch.cli.main import main

main()
