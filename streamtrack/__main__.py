from streamtrack.cli.app import main

main()
