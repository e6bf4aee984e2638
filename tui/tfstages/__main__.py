from tfstages.cli.main import main

main()
