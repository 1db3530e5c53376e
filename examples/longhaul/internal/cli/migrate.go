package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/longhaul/longhaul/adapters/filestore"
	"github.com/longhaul/longhaul/adapters/pgstore"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

type migrateCmd struct {
	To string `placeholder:"URL" help:"The PostgreSQL database to copy to. Without it, the tables of --store are upgraded."`
}

// copyTimeout is long because a task is copied in one statement, together with its whole event log.
const copyTimeout = 2 * time.Minute

func (c migrateCmd) Run(ctx context.Context, a *app) error {
	if c.To == "" {
		return upgradeTables(ctx, a)
	}
	root, err := a.root()
	if err != nil {
		return err
	}
	db, err := a.openDatabase("--to", c.To)
	if err != nil {
		return err
	}
	dst, err := pgstore.New(db, &pgstore.Options{Timeout: copyTimeout})
	if err != nil {
		return err
	}
	temp, err := os.MkdirTemp("", "longhaul-migrate-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	src, err := cloneOf(root, temp)
	if err != nil {
		return err
	}
	res, err := task.CopyPool(ctx, dst, src)
	for _, missed := range res.Missed {
		a.printf("Not copied: %s", missed)
	}
	if errors.Is(err, task.ErrUnavailable) || err != nil && ctx.Err() != nil {
		return fmt.Errorf("%w; what is copied stays, so run migrate again to carry on", err)
	}
	if err != nil {
		return err
	}
	a.printf("Copied and checked %s. The files in %s are as they were.", text.Count(len(res.Copied), "task"), root)
	if len(res.Missed) > 0 {
		return errors.New("what is named above was not copied; if it should be, mend it and run migrate again")
	}
	a.Store = c.To
	if a.Remote+a.GithubOwner == "" {
		a.printf("From now on, give every command the store, as in: %s", a.commandLine("list"))
		a.printf("For other machines to get these tasks' files, run publish here once, with --remote.")
		return nil
	}
	a.printf("For other machines to get these tasks' files, run: %s", a.commandLine("publish"))
	return nil
}

func upgradeTables(ctx context.Context, a *app) error {
	if err := a.useSavedSharing(); err != nil {
		return err
	}
	if a.Store == "" {
		return errors.New("give --to, to copy this pool into a database; or --store, to upgrade a database's tables")
	}
	db, err := a.openDatabase("--store", a.Store)
	if err != nil {
		return err
	}
	store, err := pgstore.New(db, nil)
	if err != nil {
		return err
	}
	upgraded, err := store.Upgrade(ctx)
	switch {
	case err != nil:
		return fmt.Errorf("%w; the tables are as they were", err)
	case upgraded:
		a.printf("The tables are upgraded. Earlier releases can no longer open this database.")
	default:
		a.printf("The tables are up to date.")
	}
	return nil
}

// cloneOf copies the pool in root into temp and opens the copy, so that any repairs leave the original unchanged.
func cloneOf(root, temp string) (*filestore.Store, error) {
	if !exists(root) {
		return nil, fmt.Errorf("there is no pool in %s; give it with --root", root)
	}
	pool, err := filestore.New(root, nil)
	if err != nil {
		return nil, err
	}
	return pool.Clone(temp)
}
