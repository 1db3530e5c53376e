package cli

import (
	"bytes"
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
	To string `required:"" placeholder:"URL" help:"The PostgreSQL database."`
}

// copyPatience allows for a task with a very long log, which is one statement.
const copyPatience = 2 * time.Minute

func (c migrateCmd) Run(ctx context.Context, a *app) error {
	root, err := a.root()
	if err != nil {
		return err
	}
	db, err := a.openDatabase("--to", c.To)
	if err != nil {
		return err
	}
	dst, err := pgstore.New(db, &pgstore.Options{Timeout: copyPatience})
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
	m := migration{app: a, dst: dst, src: src}
	if err := m.run(ctx); err != nil {
		return err
	}
	a.printf("Copied and checked %s. The files in %s are as they were.", text.Count(m.copied, "task"), root)
	if m.missed > 0 {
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

// cloneOf reads a pool by way of a copy, where repairs do the source no harm.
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

// A migration copies all that it can, and counts what it cannot.
type migration struct {
	*app
	dst            task.Store
	src            *filestore.Store
	copied, missed int
}

func (m *migration) run(ctx context.Context) error {
	rules, err := m.dst.LoadRules(ctx) // which also shows that the database can be used
	if err != nil {
		return err
	}
	tasks, err := m.src.List(ctx)
	if err != nil {
		return err
	}
	for _, t := range tasks {
		err := task.Copy(ctx, m.dst, m.src, t.ID)
		if errors.Is(err, task.ErrUnavailable) || ctx.Err() != nil {
			return fmt.Errorf("%w; what is copied stays, so run migrate again to carry on", err)
		}
		if m.note("task "+t.ID, err) {
			m.copied++
		}
	}
	m.note("the global rules", m.copyRules(ctx, rules))
	m.note("the active tasks", m.copyPointers(ctx))
	return nil
}

func (m *migration) note(what string, err error) (ok bool) {
	if err != nil {
		m.missed++
		m.printf("Not copied: %s: %s", what, err)
	}
	return err == nil
}

func (m *migration) copyRules(ctx context.Context, there task.Record) error {
	rules, err := m.src.LoadRules(ctx)
	if err != nil || len(rules.Doc) == 0 {
		return err
	}
	if there.Revision == "" {
		if err := m.dst.SaveRules(ctx, rules.Doc, ""); err != nil {
			return err
		}
		if there, err = m.dst.LoadRules(ctx); err != nil {
			return err
		}
	}
	if !bytes.Equal(there.Doc, rules.Doc) {
		return errors.New("the database has other rules, which are left as they are; add these with sag_task_rules")
	}
	return nil
}

// copyPointers leaves alone a profile that has an active task in the database.
func (m *migration) copyPointers(ctx context.Context) error {
	profiles, err := m.src.Profiles(ctx)
	if err != nil {
		return err
	}
	for _, profile := range profiles {
		here, hereErr := m.src.Active(ctx, profile)
		there, thereErr := m.dst.Active(ctx, profile)
		if err := errors.Join(hereErr, thereErr); err != nil {
			return err
		}
		if here != "" && there == "" {
			if err := m.dst.SetActive(ctx, profile, here); err != nil {
				return err
			}
		}
	}
	return nil
}
