package filestore

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/internal/format/sagfile"
	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/internal/system/durable"
	"github.com/longhaul/longhaul/internal/system/pooldir"
	"github.com/longhaul/longhaul/task"
)

// Files that belong to the pool as a whole.
const (
	activeName    = ".active_tasks.json"
	oldActiveName = ".active_task" // one bare id, from before profiles
	rulesName     = ".rules.json"

	poolLock = "pool"
)

// pointers maps profiles to their active tasks.
type pointers map[string]sagfile.Text

// Active implements [task.Store].
func (s *Store) Active(ctx context.Context, profile string) (string, error) {
	if ident.IsScope(profile) {
		return s.activeInScope(profile)
	}
	active, err := s.pointers(ctx)
	return string(active[profile]), err
}

func (s *Store) pointers(ctx context.Context) (pointers, error) {
	record, err := s.loadPoolFile(ctx, activeName)
	if err != nil {
		return nil, err
	}
	active, err := s.decodePointers(record)
	if err != nil {
		return nil, task.Errorf(task.ErrCorrupt, "%s cannot be read: %w; select a task with resume to start it afresh",
			filepath.Join(s.dir, activeName), err)
	}
	return active, nil
}

// SetActive implements [task.Store].
func (s *Store) SetActive(ctx context.Context, profile, id string) error {
	if ident.IsScope(profile) {
		return s.setActiveInScope(ctx, profile, id)
	}
	return s.locked(ctx, poolLock, func(root *os.Root) error {
		record, err := s.readOrRestorePoolFile(ctx, root, activeName)
		if err != nil {
			return err
		}
		active, err := s.decodePointers(record)
		if err != nil {
			if err := durable.Write(ctx, root, backupName(ownDir, "damaged"+activeName), record.Doc); err != nil {
				return err
			}
		}
		if active == nil {
			active = pointers{}
		}
		active[profile] = sagfile.Text(id)
		doc, err := sagfile.Encode(record.Doc, active)
		if err != nil {
			return err
		}
		if err := writePoolFile(ctx, root, activeName, doc); err != nil {
			return err
		}
		_ = root.Remove(oldActiveName) // it is ignored from now on
		return nil
	})
}

func (s *Store) decodePointers(record task.Record) (pointers, error) {
	if record.Revision != "" {
		return sagfile.Decode[pointers](record.Doc)
	}
	old, err := os.ReadFile(filepath.Join(s.dir, oldActiveName))
	if errors.Is(err, fs.ErrNotExist) {
		return pointers{}, nil
	}
	return pointers{"default": sagfile.Text(strings.TrimSpace(string(text.Decode(old))))}, err
}

// LoadRules implements [task.Store].
func (s *Store) LoadRules(ctx context.Context) (task.Record, error) {
	return s.loadPoolFile(ctx, rulesName)
}

// SaveRules implements [task.Store].
func (s *Store) SaveRules(ctx context.Context, doc []byte, rev task.Revision) error {
	return s.locked(ctx, poolLock, func(root *os.Root) error {
		record, err := s.readOrRestorePoolFile(ctx, root, rulesName)
		if err != nil {
			return err
		}
		if record.Revision != rev {
			return task.Errorf(task.ErrConflict, "the global rules have changed")
		}
		return writePoolFile(ctx, root, rulesName, doc)
	})
}

func lastGoodOf(name string) string { return ownDir + "/last-good" + name }

// loadPoolFile reads one of the pool's own files, and returns the zero Record if it does not exist. These
// files are outside every checkout, so a missing one was deleted on purpose and is not restored.
func (s *Store) loadPoolFile(ctx context.Context, name string) (record task.Record, err error) {
	doc, err := os.ReadFile(filepath.Join(s.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return record, nil
	}
	if err != nil || !damaged(doc) {
		return recordOf(doc), err
	}
	err = s.locked(ctx, poolLock, func(root *os.Root) (err error) {
		record, err = s.readOrRestorePoolFile(ctx, root, name)
		return err
	})
	return record, err
}

// damaged reports whether a pool file cannot be decoded. Unlike a task's state, it may be an empty object.
func damaged(doc []byte) bool {
	_, err := sagfile.Decode[struct{}](doc)
	return err != nil
}

func (s *Store) readOrRestorePoolFile(ctx context.Context, root *os.Root, name string) (task.Record, error) {
	path := filepath.Join(s.dir, name)
	doc, err := os.ReadFile(path)
	if err == nil && damaged(doc) {
		time.Sleep(writerGrace)
		doc, err = os.ReadFile(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return task.Record{}, nil
	}
	if err != nil || !damaged(doc) {
		return recordOf(doc), err
	}
	if good, _ := root.ReadFile(lastGoodOf(name)); !damaged(good) {
		s.log.Warn("restored a file of the pool", zap.String("file", name))
		return restore(ctx, root, name, ownDir, doc, good)
	}
	return recordOf(doc), nil
}

// poolTemp is a temporary file that only the holder of the pool's lock may use.
const poolTemp = ownDir + "/writing"

func writePoolFile(ctx context.Context, root *os.Root, name string, doc []byte) error {
	if err := writeStamped(ctx, root, name, doc); err != nil {
		return err
	}
	return durable.Replace(ctx, root, poolTemp, lastGoodOf(name), doc)
}

// writeStamped replaces a file in a way that [Store.Stamp] is sure to notice.
func writeStamped(ctx context.Context, root *os.Root, name string, data []byte) error {
	if err := errors.Join(durable.Write(ctx, root, poolTemp, data), touch(root, poolTemp)); err != nil {
		return err
	}
	return durable.Rename(ctx, root, poolTemp, name)
}

// scopesDir holds a file for each session and project, containing the id of its active task. There are too
// many of them to keep in the file of profiles, which SagTask also reads.
const scopesDir = ownDir + "/selected"

func (s *Store) scopeFile(scope string) string { return filepath.Join(s.dir, scopesDir, scope) }

func (s *Store) activeInScope(scope string) (string, error) {
	id, err := os.ReadFile(s.scopeFile(scope))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(string(id)), err
}

func (s *Store) setActiveInScope(ctx context.Context, scope, id string) error {
	return s.locked(ctx, poolLock, func(root *os.Root) error {
		if err := root.MkdirAll(scopesDir, pooldir.DirMode); err != nil {
			return err
		}
		return writeStamped(ctx, root, scopesDir+"/"+scope, []byte(id+"\n"))
	})
}

// scopes returns the names of the sessions and projects that have an active task.
func (s *Store) scopes() (names []string, err error) {
	entries, err := os.ReadDir(filepath.Join(s.dir, scopesDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return slices.DeleteFunc(names, func(name string) bool { return !ident.IsScope(name) }), err
}
