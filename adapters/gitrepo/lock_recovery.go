package gitrepo

import (
	"crypto/rand"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/internal/system/pooldir"
)

// A git command that is killed leaves its lock files, and they do not say whose
// they are. So while one of ours runs, a note in the pool names the locks that
// it may take, and is touched at every heartbeat. Once a note has gone quiet,
// a lock is ours only if the note names it and it was made in the note's lifetime.
const (
	heartbeat = 100 * time.Millisecond
	// clockSlack allows for a late heartbeat, and for coarse file times.
	clockSlack = time.Second
	// quietTime is how long a note goes untouched before its process counts as
	// dead. It also lets a git that has outlived that process finish.
	quietTime = 2 * time.Second
)

// A lockNote is the content of such a note.
type lockNote struct {
	Started time.Time `json:"started"`
	// Locks holds lock files, and directories that stand for the lock files in them.
	Locks []string `json:"locks"`
}

func (l layout) indexLock() string { return filepath.Join(l.gitDir, "index.lock") }

// changingIndex returns a git for a command that writes the real index.
func (c cli) changingIndex() program { return c.git.locking(c.layout, c.indexLock()) }

// changingRefs returns a git for a command that moves HEAD, or writes the given
// files of the shared git directory, such as refs. A name that ends in a slash
// stands for all that are in it.
func (c cli) changingRefs(names ...string) program {
	return c.git.locking(c.layout, c.refLocks(names...)...)
}

// changingCheckout returns a git for a command, such as merge, that may write
// the index, the branch and any ref of this work tree alone.
func (c cli) changingCheckout(branch string) program {
	return c.git.locking(c.layout, append(c.refLocks(headsPrefix+branch, "packed-refs"), c.gitDir)...)
}

func (l layout) refLocks(names ...string) []string {
	locks := []string{filepath.Join(l.gitDir, "HEAD.lock"), filepath.Join(l.gitDir, "reftable"), filepath.Join(l.commonDir, "reftable")}
	for _, name := range names {
		if !strings.HasSuffix(name, "/") {
			name += ".lock"
		}
		locks = append(locks, filepath.Join(l.commonDir, name))
	}
	return locks
}

// whileLocking keeps a note on locks for as long as fn runs.
func (l layout) whileLocking(locks []string, fn func() error) error {
	if len(locks) == 0 {
		return fn()
	}
	if err := os.MkdirAll(l.running, pooldir.DirMode); err != nil {
		return err
	}
	note := filepath.Join(l.running, rand.Text())
	defer os.Remove(note)
	data, _ := json.Marshal(lockNote{time.Now(), locks}) // plain values always encode
	if err := os.WriteFile(note, data, pooldir.FileMode); err != nil {
		return err
	}
	var beating sync.WaitGroup
	done := make(chan struct{})
	defer beating.Wait()
	defer close(done)
	beating.Go(func() {
		for {
			select {
			case <-done:
				return
			case now := <-time.After(heartbeat):
				_ = os.Chtimes(note, now, now) // without it, a lock is at worst left for a person to remove
			}
		}
	})
	return fn()
}

// clearAbandonedLocks removes the lock files that dead commands of ours have left.
func (l layout) clearAbandonedLocks(log *zap.Logger) {
	entries, _ := os.ReadDir(l.running) // there is none until a command has run
	for _, entry := range entries {
		note := filepath.Join(l.running, entry.Name())
		seen, err := os.Stat(note)
		if err != nil {
			continue // its command has ended
		}
		if len(abandoned(note, seen.ModTime())) > 0 {
			awaitQuiet(note, seen)
		}
		if !untouched(note, seen) || time.Since(seen.ModTime()) < quietTime {
			continue
		}
		for _, lock := range abandoned(note, seen.ModTime()) {
			log.Warn("removing a git lock that a dead process left", zap.String("file", lock), zap.Error(os.Remove(lock)))
		}
		_ = os.Remove(note) // if it stays, the next caller only looks for nothing
	}
}

// awaitQuiet returns once a note has been quiet for long enough, or shows life.
func awaitQuiet(note string, seen fs.FileInfo) {
	deadline := time.Now().Add(quietTime)
	for untouched(note, seen) && time.Since(seen.ModTime()) < quietTime && time.Now().Before(deadline) {
		time.Sleep(5 * time.Millisecond)
	}
}

func untouched(note string, seen fs.FileInfo) bool {
	now, err := os.Stat(note)
	return err == nil && now.ModTime().Equal(seen.ModTime())
}

// abandoned returns the lock files that the command of a note may have made.
func abandoned(note string, lastBeat time.Time) []string {
	var n lockNote
	data, _ := os.ReadFile(note) // one that was never written in full had no command
	if json.Unmarshal(data, &n) != nil {
		return nil
	}
	candidates := slices.Clone(n.Locks)
	for _, dir := range n.Locks {
		entries, _ := os.ReadDir(dir) // most are not directories
		for _, entry := range entries {
			candidates = append(candidates, filepath.Join(dir, entry.Name()))
		}
	}
	return slices.DeleteFunc(union(candidates, nil), func(lock string) bool {
		made, err := os.Lstat(lock)
		if err != nil || !strings.HasSuffix(lock, ".lock") {
			return true
		}
		inLifetime := made.ModTime().After(n.Started.Add(-clockSlack)) && made.ModTime().Before(lastBeat.Add(clockSlack))
		return !inLifetime || heldByACommit(lock, made)
	})
}

// heldByACommit recognises the one lock that git keeps while it waits for a
// person: git commit fills index.lock, and then writes the message to be edited.
func heldByACommit(lock string, made fs.FileInfo) bool {
	message, err := os.Stat(filepath.Join(filepath.Dir(lock), "COMMIT_EDITMSG"))
	return err == nil && filepath.Base(lock) == "index.lock" && made.Size() > 0 && !message.ModTime().Before(made.ModTime())
}
