from tensorwright.cli import main

main()
