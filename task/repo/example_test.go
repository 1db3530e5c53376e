package repo_test

import (
	"context"
	"fmt"
	"log"

	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/tasktest"
)

// A snapshot is a fingerprint of the files in a checkout. Comparing two of them tells what a command did.
func Example() {
	ctx := context.Background()
	checkout := new(tasktest.Workspace).Repo("parser") // A real one comes from adapters/gitrepo.
	checkout.Write("lexer.go", "package  parser\n")
	if err := checkout.Init(ctx); err != nil {
		log.Fatal(err)
	}

	effects, err := repo.TrackEffects(ctx, checkout, nil, func(repo.Snapshot) {
		checkout.Write("lexer.go", "package parser\n")
		checkout.Write("coverage.out", "mode: set\n")
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("changed:", effects.Changed)
	fmt.Println("by-products:", effects.Created)
	// Output:
	// changed: [lexer.go]
	// by-products: [coverage.out]
}
