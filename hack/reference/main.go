// Command reference writes the resource reference from the CRDs, so that it says what `kubectl explain` says.
package main

import (
	"log"
	"os"

	"github.com/warrenmq/warren/config/crd"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: reference OUTPUT_FILE")
	}
	definitions, err := crd.Definitions()
	if err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(os.Args[1], []byte(render(definitions)), 0o644); err != nil {
		log.Fatal(err)
	}
}
