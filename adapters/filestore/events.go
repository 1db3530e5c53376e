package filestore

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"

	"github.com/longhaul/longhaul/internal/system/durable"
	"github.com/longhaul/longhaul/internal/system/pooldir"
)

// The log has two names, normally for one file: SagTask's, and one out of git's reach.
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

// openLog returns a task's log and the size up to which it holds whole updates.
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
		// Reading a pool that only SagTask has written leaves no trace in it.
		f := taskFiles{root, id, s.log}
		ours = f.hasKept() && f.exists(id)
		if ours {
			return nil
		}
		return open(f, f.sharedLog())
	})
	if ours {
		err = s.lockedTask(ctx, id, func(f taskFiles) error {
			if err := f.recover(); err != nil {
				return err
			}
			if _, err := f.joinLogs(); err != nil {
				return err
			}
			return open(f, f.keptLog())
		})
	}
	return log, size, err
}

// joinLogs gives both names the same content, and returns its size. They come
// apart when git cleans the work tree or the pool is copied.
func (f taskFiles) joinLogs() (int64, error) {
	shared, sharedErr := f.root.Lstat(f.sharedLog())
	kept, keptErr := f.root.Lstat(f.keptLog())
	hasShared := sharedErr == nil && shared.Mode().IsRegular()
	switch {
	case keptErr != nil && !errors.Is(keptErr, fs.ErrNotExist):
		return 0, keptErr
	case keptErr != nil && !hasShared:
		if err := durable.Write(f.root, f.keptLog(), nil); err != nil {
			return 0, err
		}
		return 0, f.link(f.keptLog(), f.sharedLog())
	case keptErr != nil:
		return shared.Size(), f.link(f.sharedLog(), f.keptLog())
	case !hasShared:
		return kept.Size(), f.link(f.keptLog(), f.sharedLog())
	case os.SameFile(shared, kept):
		return kept.Size(), nil
	}
	return f.reconcileLogs()
}

// reconcileLogs keeps the longer of two logs, and sets the other aside unless
// it is the start of that one.
func (f taskFiles) reconcileLogs() (int64, error) {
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
		if err := durable.Write(f.root, backupName(f.kept(), "events.jsonl"), shortData); err != nil {
			return 0, err
		}
	}
	return int64(len(longData)), f.link(long, short)
}

// link makes to a second name for from, or a copy where there are no hard links.
func (f taskFiles) link(from, to string) error {
	temp := f.kept() + "/linking"
	_ = f.root.Remove(temp) // if it is there and stays, the next lines say so
	if f.root.Link(from, temp) == nil {
		return durable.Rename(f.root, temp, to)
	}
	data, err := f.root.ReadFile(from)
	if err != nil {
		return err
	}
	return durable.Replace(f.root, temp, to, data)
}

// appendEvents adds to the log whatever part of e's events is not there yet.
func (f taskFiles) appendEvents(e entry) error {
	if e.Events == "" {
		return nil
	}
	log, err := f.root.OpenFile(f.keptLog(), os.O_RDWR|os.O_APPEND|os.O_CREATE, pooldir.FileMode)
	if err != nil {
		return err
	}
	_ = log.Chmod(pooldir.FileMode) // SagTask or an earlier release may have made it, and some file systems have no modes
	// Read from one byte early, to see whether the line before was ever ended.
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
	if err := durable.Finish(log, missing); err != nil || !f.exists(f.id) {
		return err
	}
	_, err = f.joinLogs()
	return err
}
