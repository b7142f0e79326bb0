// Command fairlead is Fairlead's controller, its speaker and its command line.
package main

import (
	"os"

	"github.com/fairlead-lb/fairlead/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
