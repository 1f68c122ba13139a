from voxopf.cli.main import main

main()
