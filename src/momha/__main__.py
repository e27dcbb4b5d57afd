from momha.cli import main

main()
