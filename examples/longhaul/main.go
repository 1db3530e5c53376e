// Longhaul is the reference host: the library's tools, and a person's
// decisions, on the command line. Run longhaul --help for its commands.
package main

import (
	"os"

	"github.com/longhaul/longhaul/examples/longhaul/internal/cli"
)

func main() { os.Exit(cli.Main(os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) }
