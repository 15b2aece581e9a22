#!/usr/bin/env python
from compass.cli import main

if __name__ == "__main__":
    main()
