package pgstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"

	_ "github.com/jackc/pgx/v5/stdlib"

	"github.com/longhaul/longhaul/adapters/gitrepo"
	"github.com/longhaul/longhaul/adapters/local"
	"github.com/longhaul/longhaul/adapters/pgstore"
	"github.com/longhaul/longhaul/task"
)

// Each machine opens the same database and the same remote, under its own name.
func Example() {
	const machine = "builder-1"
	db, err := sql.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	store, _ := pgstore.New(db, &pgstore.Options{Machine: machine})
	remote, err := gitrepo.NewRemote("/srv/git/{id}.git", nil)
	if err != nil {
		log.Fatal(err)
	}
	host, err := local.Open("/var/lib/longhaul", &local.Options{Store: store, Remote: remote, Machine: machine})
	if err != nil {
		log.Fatal(err)
	}

	// This fetches the work of a task that any machine has paused.
	res, err := host.Tasks.Resume(context.Background(), "parser")
	fmt.Println(res.Task.Holder, err)
}

// A host can start while the database is down, and tell that from other failures.
func ExampleNew() {
	noServer, _ := os.MkdirTemp("", "socket")
	db, _ := sql.Open("pgx", "host="+noServer)
	store, err := pgstore.New(db, nil)
	if err != nil {
		log.Fatal(err)
	}

	_, err = store.List(context.Background())
	fmt.Println(errors.Is(err, task.ErrUnavailable))

	_, _ = db.Close(), os.Remove(noServer)
	// Output: true
}
