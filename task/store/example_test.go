package store_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/longhaul/longhaul/adapters/memstore"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/store"
)

// A store saves a document only if nobody has saved it since it was read.
func Example() {
	ctx := context.Background()
	var pool store.Store = memstore.New()
	summary := store.Summary{ID: "parser", Name: "Parser", Status: store.Active}
	first, err := pool.Save(ctx, store.Update{Summary: summary, Doc: []byte(`{"step":"lexer"}`)})
	if err != nil {
		log.Fatal(err)
	}

	// Two writers start from the same revision, and the slower one is refused.
	for _, doc := range []string{`{"step":"grammar"}`, `{"step":"manual"}`} {
		_, err := pool.Save(ctx, store.Update{Summary: summary, Revision: first, Doc: []byte(doc)})
		fmt.Println("conflict:", errors.Is(err, task.ErrConflict))
	}
	record, err := pool.Load(ctx, "parser")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(string(record.Doc))
	// Output:
	// conflict: false
	// conflict: true
	// {"step":"grammar"}
}
