from tfutils.cli.main import main

raise SystemExit(main())
