from wallet.cli.program import main

main()
