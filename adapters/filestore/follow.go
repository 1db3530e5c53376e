package filestore

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"strings"
)

// EventsAfter implements [task.EventSeeker]. Unlike [Store.Events] it takes no
// lock and repairs nothing, so it works on a pool that the caller cannot write.
func (s *Store) EventsAfter(_ context.Context, id string, n int64) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		err := checkID(id)
		if err == nil {
			err = s.inPool(func(root *os.Root) error { return taskFiles{root, id, s.log}.follow(n, yield) })
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			yield(nil, err)
		}
	}
}

// follow yields the events that are committed, less the first skip.
func (f taskFiles) follow(skip int64, yield func([]byte, error) bool) error {
	if _, err := f.root.Lstat(f.id); err != nil {
		return err
	}
	// The journal is read first: once it is gone, its events are in the log.
	pending := f.committedEntry()
	log, size, err := f.openLongerLog()
	if err != nil {
		return err
	}
	defer log.Close()
	for lines := bufio.NewReader(withPending(log, size, pending)); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		line = bytes.TrimSpace(line)
		switch {
		case len(line) == 0:
		case err != nil && !json.Valid(line): // it is still being written
		case skip > 0:
			skip--
		case !yield(line, nil):
			return nil
		}
		if err != nil {
			return nil
		}
	}
}

// committedEntry returns the journal's entry if that update has happened, and otherwise the zero entry.
func (f taskFiles) committedEntry() entry {
	e, err := f.readEntry(f.journal())
	if err != nil || f.exists(f.staged()) {
		return entry{}
	}
	// The entry may have been discarded since it was read, and staged with it.
	if state, err := f.root.ReadFile(f.state()); err != nil || !bytes.Equal(state, e.doc) {
		return entry{}
	}
	return e
}

// openLongerLog opens the one of the log's two names that joinLogs would keep.
func (f taskFiles) openLongerLog() (*os.File, int64, error) {
	name := f.keptLog()
	kept, keptErr := f.root.Stat(name)
	shared, err := f.root.Lstat(f.sharedLog())
	if keptErr != nil || err == nil && shared.Mode().IsRegular() && shared.Size() > kept.Size() {
		name = f.sharedLog()
	}
	log, err := f.root.Open(name)
	if err != nil {
		return nil, 0, err
	}
	info, err := log.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, log.Close())
	}
	return log, info.Size(), nil
}

// withPending returns a log as it will be once a committed entry has been appended in full.
func withPending(log *os.File, size int64, e entry) io.Reader {
	if appended := size - e.LogSize; e.Events != "" && appended >= 0 && appended <= int64(len(e.Events)) {
		written := make([]byte, appended)
		_, err := log.ReadAt(written, e.LogSize)
		if err == nil && bytes.HasPrefix([]byte(e.Events), bytes.TrimPrefix(written, []byte("\n"))) {
			return io.MultiReader(io.NewSectionReader(log, 0, e.LogSize), strings.NewReader("\n"+e.Events))
		}
	}
	return io.NewSectionReader(log, 0, size)
}
