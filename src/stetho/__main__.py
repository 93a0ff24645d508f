from stetho.cli import main

main()
