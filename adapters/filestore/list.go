package filestore

import (
	"cmp"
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
	"time"

	"github.com/longhaul/longhaul/internal/pure/ident"
	"github.com/longhaul/longhaul/task"
)

// A listed is a summary with the state file that it was made from. That is nil if the summary must not be used again.
type listed struct {
	task.Summary
	state fs.FileInfo
}

// List implements [task.Store]. It passes over directories that never held a state,
// and reads only the states that have changed since it was last called.
func (s *Store) List(ctx context.Context) ([]task.Summary, error) {
	known := *cmp.Or(s.listed.Load(), &map[string]listed{})
	var found []listed
	err := s.inPool(func(root *os.Root) error {
		entries, err := os.ReadDir(s.dir)
		entries = slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return strings.HasPrefix(e.Name(), ".") || e.Type().IsRegular() })
		found = make([]listed, len(entries))
		var readers sync.WaitGroup
		stride := min(runtime.GOMAXPROCS(0), len(entries))
		for first := range stride {
			readers.Go(func() {
				for i := first; i < len(entries) && ctx.Err() == nil; i += stride {
					found[i] = s.summarize(ctx, root, entries[i], known[entries[i].Name()])
				}
			})
		}
		readers.Wait()
		return errors.Join(err, ctx.Err())
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	summaries, known := make([]task.Summary, 0, len(found)), make(map[string]listed, len(found))
	for _, l := range found {
		if l.ID != "" {
			summaries, known[l.ID] = append(summaries, l.Summary), l
		}
	}
	s.listed.Store(&known)
	return summaries, nil
}

// summarize returns the zero value for an entry that is no task.
func (s *Store) summarize(ctx context.Context, root *os.Root, entry fs.DirEntry, known listed) listed {
	id := entry.Name()
	state, err := os.Lstat(filepath.Join(s.dir, id, stateName))
	if !entry.IsDir() || !ident.Task(id) {
		if err != nil {
			return listed{}
		}
		return listed{Summary: s.loadSummary(ctx, id)}
	}
	if err != nil || !state.Mode().IsRegular() || isFresh(state, time.Now()) {
		state = nil
	}
	if was := known.state; state != nil && was != nil && os.SameFile(was, state) && was.ModTime().Equal(state.ModTime()) && was.Size() == state.Size() {
		return known
	}
	// A healthy state needs none of Load's care.
	if doc, err := root.ReadFile(id + "/" + stateName); err == nil {
		if summary, err := task.Summarize(id, doc); err == nil {
			return listed{summary, state}
		}
	}
	return listed{Summary: s.loadSummary(ctx, id)}
}

func (s *Store) loadSummary(ctx context.Context, id string) task.Summary {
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
