from replab.commands.main import main

main()
