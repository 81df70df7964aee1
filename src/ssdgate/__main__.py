from ssdgate.cli import main

raise SystemExit(main())
