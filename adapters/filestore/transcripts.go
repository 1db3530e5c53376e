package filestore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/longhaul/longhaul/internal/format/sagfile"
	"github.com/longhaul/longhaul/internal/system/pooldir"
)

func transcriptName(id string, call int) string {
	return fmt.Sprintf("%s/%s/%d.log", id, sagfile.TranscriptsDir, call)
}

// AppendTranscript implements [task.TranscriptStore]. Only the pool's owner can read the file.
func (s *Store) AppendTranscript(_ context.Context, id string, call int, offset int64, data []byte) error {
	if err := checkID(id); err != nil {
		return err
	}
	return s.inPool(func(root *os.Root) error {
		name := transcriptName(id, call)
		if err := root.Mkdir(path.Dir(name), pooldir.DirMode); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		_, err = f.WriteAt(data, offset)
		return errors.Join(err, f.Close())
	})
}

// Transcript implements [task.TranscriptStore].
func (s *Store) Transcript(_ context.Context, id string, call int, offset int64) (data []byte, err error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	err = s.inPool(func(root *os.Root) error {
		f, err := root.Open(transcriptName(id, call))
		if err != nil {
			return err
		}
		defer f.Close()
		if _, err := f.Seek(offset, io.SeekStart); err != nil {
			return err
		}
		data, err = io.ReadAll(f)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}
