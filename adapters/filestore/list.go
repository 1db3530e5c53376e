package filestore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/task"
)

// List implements [task.Store]. It passes over directories that never held a state.
func (s *Store) List(ctx context.Context) (summaries []task.Summary, err error) {
	err = s.inPool(func(root *os.Root) error {
		entries, err := os.ReadDir(s.dir)
		entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), ".") || e.Type().IsRegular() })
		summaries = make([]task.Summary, len(entries))
		var readers sync.WaitGroup
		stride := min(runtime.GOMAXPROCS(0), len(entries))
		for first := range stride {
			readers.Go(func() {
				for i := first; i < len(entries) && ctx.Err() == nil; i += stride {
					summaries[i] = s.summarize(ctx, root, entries[i])
				}
			})
		}
		readers.Wait()
		return errors.Join(err, ctx.Err())
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return slices.DeleteFunc(summaries, func(s task.Summary) bool { return s.ID == "" }), nil
}

// summarize returns the zero Summary for an entry that is no task.
func (s *Store) summarize(ctx context.Context, root *os.Root, entry fs.DirEntry) task.Summary {
	id := entry.Name()
	if entry.IsDir() && ident.Task(id) {
		// A healthy state needs none of Load's care.
		if doc, err := root.ReadFile(id + "/" + stateName); err == nil {
			if summary, err := task.Summarize(id, doc); err == nil {
				return summary
			}
		}
	} else if _, err := os.Lstat(filepath.Join(s.dir, id, stateName)); err != nil {
		return task.Summary{}
	}
	record, err := s.Load(ctx, id)
	if errors.Is(err, task.ErrNotFound) {
		return task.Summary{}
	}
	if err != nil {
		return task.Summary{ID: id, Status: task.Unreadable, Problem: err.Error()}
	}
	summary, err := task.Summarize(id, record.Doc)
	if err != nil {
		return task.Summary{ID: id, Status: task.Unreadable, Problem: fmt.Sprintf("%s: %v", filepath.Join(s.dir, id, stateName), err)}
	}
	summary.Warnings = record.Warnings
	return summary
}
