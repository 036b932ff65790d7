from milliner.cli import main

raise SystemExit(main())
