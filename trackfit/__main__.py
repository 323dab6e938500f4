from trackfit.cli.main import main

raise SystemExit(main())
