package filestore

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/longhaul/longhaul/internal/pure/ident"
)

// maxWatches is the most profiles whose watch is cached.
const maxWatches = 10_000

// A watch lists the files that one profile's context depends on.
type watch struct {
	active, rules string
	// state is the active task's state file. pointers is the stamp that the file active had when state was looked up.
	state, pointers string
}

// Stamp implements [task.Stamper] with three calls of stat.
func (s *Store) Stamp(ctx context.Context, profile string) (string, error) {
	w, scoped := s.watched.Get(profile), ident.IsScope(profile)
	if w == (watch{}) {
		w = watch{active: filepath.Join(s.dir, activeName), rules: filepath.Join(s.dir, rulesName)}
		if scoped {
			w.active = s.scopeFile(profile)
		}
	}
	stamp := stamper{now: time.Now(), text: make([]byte, 0, 96)}
	if !stamp.add(w.active) && !scoped {
		stamp.add(filepath.Join(s.dir, oldActiveName))
	}
	if stamp.unsure {
		return "", nil
	}
	if string(stamp.text) != w.pointers {
		id, err := s.Active(ctx, profile)
		if err != nil {
			return "", err
		}
		w.pointers, w.state = string(stamp.text), ""
		if ident.Task(id) {
			w.state = filepath.Join(s.dir, id, stateName)
		}
		s.watched.Update(profile, func(slot *watch) { *slot = w })
	}
	stamp.add(w.rules)
	stamp.add(w.state)
	if stamp.unsure {
		return "", nil
	}
	return string(stamp.text), nil
}

type stamper struct {
	now    time.Time
	text   []byte
	unsure bool
}

// add notes a file's time and size, and reports whether it exists.
func (s *stamper) add(path string) bool {
	s.text = append(s.text, ';')
	info, err := os.Stat(path)
	if err != nil {
		s.unsure = s.unsure || !os.IsNotExist(err)
		return false
	}
	s.unsure = s.unsure || isFresh(info, s.now)
	s.text = strconv.AppendInt(s.text, info.ModTime().UnixNano(), 16)
	s.text = strconv.AppendInt(append(s.text, ','), info.Size(), 16)
	return true
}

// isFresh reports whether a file was written so recently that the file system's clock may not have ticked
// since. Another write could then leave the same modification time.
func isFresh(info fs.FileInfo, now time.Time) bool {
	tick := 20 * time.Millisecond
	if info.ModTime().Nanosecond() == 0 {
		tick = 2 * time.Second
	}
	return now.Sub(info.ModTime()).Abs() < tick
}
