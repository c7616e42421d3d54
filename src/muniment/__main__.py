from muniment.cli import main

main()
