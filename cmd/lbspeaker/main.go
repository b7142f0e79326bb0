// Command lbspeaker is Fairlead's speaker alone.
package main

import (
	"os"

	"github.com/fairlead-lb/fairlead/internal/cli"
)

func main() {
	os.Exit(cli.Main(append([]string{"speaker"}, os.Args[1:]...)))
}
