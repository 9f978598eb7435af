from batonflow.cli import main

main()
