// Command lbcontroller is Fairlead's controller alone.
package main

import (
	"os"

	"github.com/fairlead-lb/fairlead/internal/cli"
)

func main() {
	os.Exit(cli.Main(append([]string{"controller"}, os.Args[1:]...)))
}
