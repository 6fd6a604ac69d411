from edapseg_core.cli import main

main()
