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

	"github.com/longhaul/longhaul/internal/system/durable"
	"github.com/longhaul/longhaul/internal/system/pooldir"
)

// The event log has two names, which are normally hard links to one file. sharedLog is the name that
// SagTask uses. keptLog is outside the task's checkout, where git cannot delete it.
func (f taskFiles) sharedLog() string { return f.id + "/" + logName }
func (f taskFiles) keptLog() string   { return f.kept() + "/events.jsonl" }

// Events implements [task.Store]. It yields every line that is not blank, so a
// log that SagTask wrote may give lines that are cut short.
func (s *Store) Events(ctx context.Context, id string) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		log, size, err := s.openLog(ctx, id)
		if err != nil {
			if !errors.Is(err, fs.ErrNotExist) {
				yield(nil, err)
			}
			return
		}
		defer log.Close()
		for lines := bufio.NewReader(io.LimitReader(log, size)); err == nil; {
			var line []byte
			line, err = lines.ReadBytes('\n')
			line = bytes.TrimSpace(line)
			if len(line) > 0 && !yield(line, nil) {
				return
			}
		}
		if !errors.Is(err, io.EOF) {
			yield(nil, err)
		}
	}
}

// openLog opens a task's log. The size is the point up to which the log holds only complete updates.
func (s *Store) openLog(ctx context.Context, id string) (log *os.File, size int64, err error) {
	if err := checkID(id); err != nil {
		return nil, 0, err
	}
	open := func(f taskFiles, name string) error {
		info, err := f.root.Stat(name)
		if err != nil {
			return err
		}
		size = info.Size()
		log, err = f.root.Open(name)
		return err
	}
	var ours bool
	err = s.inPool(func(root *os.Root) error {
		// A pool that only SagTask has written is read without a lock, so that reading creates no files in it.
		f := taskFiles{root, id, s.log}
		ours = f.hasKept() && f.exists(id)
		if ours {
			return nil
		}
		return open(f, f.sharedLog())
	})
	if ours {
		err = s.lockedTask(ctx, id, func(f taskFiles) error {
			if err := f.recover(ctx); err != nil {
				return err
			}
			if _, err := f.joinLogs(ctx); err != nil {
				return err
			}
			return open(f, f.keptLog())
		})
	}
	return log, size, err
}

// joinLogs gives both names of the log the same content, and returns its size. The two can differ after
// git has cleaned the checkout, or after the pool has been copied.
func (f taskFiles) joinLogs(ctx context.Context) (int64, error) {
	shared, sharedErr := f.root.Lstat(f.sharedLog())
	kept, keptErr := f.root.Lstat(f.keptLog())
	hasShared := sharedErr == nil && shared.Mode().IsRegular()
	switch {
	case keptErr != nil && !errors.Is(keptErr, fs.ErrNotExist):
		return 0, keptErr
	case keptErr != nil && !hasShared:
		if err := durable.Write(ctx, f.root, f.keptLog(), nil); err != nil {
			return 0, err
		}
		return 0, f.link(ctx, f.keptLog(), f.sharedLog())
	case keptErr != nil:
		return shared.Size(), f.link(ctx, f.sharedLog(), f.keptLog())
	case !hasShared:
		return kept.Size(), f.link(ctx, f.keptLog(), f.sharedLog())
	case os.SameFile(shared, kept):
		return kept.Size(), nil
	}
	return f.reconcileLogs(ctx)
}

// reconcileLogs keeps the longer of the two logs. It saves a backup of the shorter one, unless that is a
// prefix of the longer.
func (f taskFiles) reconcileLogs(ctx context.Context) (int64, error) {
	long, short := f.keptLog(), f.sharedLog()
	longData, err1 := f.root.ReadFile(long)
	shortData, err2 := f.root.ReadFile(short)
	if err := errors.Join(err1, err2); err != nil {
		return 0, err
	}
	if len(shortData) > len(longData) {
		long, short, longData, shortData = short, long, shortData, longData
	}
	if !bytes.HasPrefix(longData, shortData) {
		if err := durable.Write(ctx, f.root, backupName(f.kept(), "events.jsonl"), shortData); err != nil {
			return 0, err
		}
	}
	return int64(len(longData)), f.link(ctx, long, short)
}

// link makes to a hard link to from. On a file system without hard links it makes a copy.
func (f taskFiles) link(ctx context.Context, from, to string) error {
	temp := f.kept() + "/linking"
	_ = f.root.Remove(temp) // if a leftover cannot be removed, the next lines report it
	if f.root.Link(from, temp) == nil {
		return durable.Rename(ctx, f.root, temp, to)
	}
	data, err := f.root.ReadFile(from)
	if err != nil {
		return err
	}
	return durable.Replace(ctx, f.root, temp, to, data)
}

// appendEvents adds to the log whatever part of e's events is not there yet.
func (f taskFiles) appendEvents(ctx context.Context, e entry) error {
	if e.Events == "" {
		return nil
	}
	log, err := f.root.OpenFile(f.keptLog(), os.O_RDWR|os.O_APPEND|os.O_CREATE, pooldir.FileMode)
	if err != nil {
		return err
	}
	_ = log.Chmod(pooldir.FileMode) // SagTask or an earlier release may have made it, and some file systems have no modes
	// Start one byte early, to see whether the previous line ends in a newline.
	from := max(0, e.LogSize-1)
	tail, err := io.ReadAll(io.NewSectionReader(log, from, 1<<62))
	if err != nil {
		return errors.Join(err, log.Close())
	}
	missing := []byte(e.Events)
	written := bytes.TrimPrefix(tail[min(len(tail), int(e.LogSize-from)):], []byte("\n"))
	switch {
	case bytes.Contains(written, missing):
		missing = nil
	case len(written) > 0 && bytes.HasPrefix(missing, written):
		missing = missing[len(written):]
	case len(tail) > 0 && tail[len(tail)-1] != '\n':
		missing = append([]byte("\n"), missing...)
	}
	if err := durable.Finish(ctx, log, missing); err != nil || !f.exists(f.id) {
		return err
	}
	_, err = f.joinLogs(ctx)
	return err
}

// EventsAfter implements [store.EventSeeker]. Unlike [Store.Events] it takes no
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

// follow yields the committed events, after skipping the given number of them.
func (f taskFiles) follow(skip int64, yield func([]byte, error) bool) error {
	if _, err := f.root.Lstat(f.id); err != nil {
		return err
	}
	// The journal must be read before the log. If the journal is already gone, its events are in the log.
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
	// The update may have been discarded since the entry was read, which also removes the staged file. So
	// compare the state itself.
	if state, err := f.root.ReadFile(f.state()); err != nil || !bytes.Equal(state, e.doc) {
		return entry{}
	}
	return e
}

// openLongerLog opens the longer of the two logs, which is the one that joinLogs would keep.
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
