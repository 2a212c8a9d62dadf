// Command warren explains, checks, draws and imports message topology, and works with the messages
// in queues. Under the name kubectl-warren it is a kubectl plugin.
package main

import (
	"context"
	"os"

	"github.com/warrenmq/warren/cmd/warren/internal/cli"
)

func main() { os.Exit(cli.Run(context.Background(), os.Args, os.Stdin, os.Stdout, os.Stderr)) }
