from generators.commands import main

raise SystemExit(main())
