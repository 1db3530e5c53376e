package sessionwatch

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/longhaul/longhaul/bridge"
)

// A directory remembers its listing, so that an idle scan costs one stat for
// each directory and each log.
type directory struct {
	path, name string // name is slash-separated, from the folder
	listedAt   fs.FileInfo
	children   []*directory
	logs       []*sessionLog
}

type sessionLog struct {
	path, session string
	harness       bool // it is DeepSeek Harness's
	readAt        fs.FileInfo
	state         bridge.State
}

// Scan implements [bridge.Activity].
func (f *Folder) Scan(ctx context.Context) ([]bridge.Observation, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.root == nil {
		f.root = &directory{path: f.dir, name: "."}
	}
	s := scan{Folder: f, now: time.Now()}
	if err := s.visit(ctx, f.root); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if len(s.harness) > 0 {
		return s.harness, ctx.Err()
	}
	return s.others, ctx.Err()
}

type scan struct {
	*Folder
	now             time.Time
	harness, others []bridge.Observation
}

func unchanged(was, is fs.FileInfo) bool {
	return was != nil && os.SameFile(was, is) && was.ModTime().Equal(is.ModTime()) && was.Size() == is.Size()
}

// settled returns info, or nil if the file changed so recently that another write could leave the same modification time.
func (s *scan) settled(info fs.FileInfo) fs.FileInfo {
	if s.now.Sub(info.ModTime()).Abs() < 2*time.Second {
		return nil
	}
	return info
}

func (s *scan) visit(ctx context.Context, d *directory) error {
	info, err := os.Stat(d.path)
	if err == nil && !unchanged(d.listedAt, info) {
		err = d.list()
		if err == nil {
			d.listedAt = s.settled(info)
		}
	}
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	for _, l := range d.logs {
		s.observe(l)
	}
	for _, child := range d.children {
		// One folder that cannot be read must not hide the others.
		if err := s.visit(ctx, child); err != nil && !errors.Is(err, fs.ErrNotExist) {
			s.log.Debug("passed over a folder", zap.Error(err))
		}
	}
	return nil
}

func (s *scan) observe(l *sessionLog) {
	info, err := os.Stat(l.path)
	if err != nil {
		return
	}
	if l.harness && !unchanged(l.readAt, info) {
		l.state, err = readState(l.path, info.Size())
		if err != nil {
			s.log.Debug("judging a log by its time alone", zap.Error(err))
		}
		l.readAt = s.settled(info)
	}
	found := &s.others
	if l.harness {
		found = &s.harness
	}
	*found = append(*found, bridge.Observation{Session: l.session, State: l.state, LastWrite: info.ModTime()})
}

// harnessLog matches the name of a session's log. A session may have several generations of it, of which
// the highest is in use.
var harnessLog = regexp.MustCompile(`^session(?:\.v(\d+))?\.jsonl(?:\.zstd?)?$`)

func (d *directory) list() error {
	entries, err := os.ReadDir(d.path)
	if err != nil {
		return err
	}
	knownChildren, knownLogs := map[string]*directory{}, map[string]*sessionLog{}
	for _, child := range d.children {
		knownChildren[child.path] = child
	}
	for _, l := range d.logs {
		knownLogs[l.path] = l
	}
	d.children, d.logs = nil, nil
	var live *sessionLog
	highest := -1
	for _, entry := range entries {
		file, name := filepath.Join(d.path, entry.Name()), path.Join(d.name, entry.Name())
		switch match := harnessLog.FindStringSubmatch(entry.Name()); {
		case entry.IsDir():
			d.children = append(d.children, cmp.Or(knownChildren[file], &directory{path: file, name: name}))
		case !entry.Type().IsRegular():
		case match != nil:
			if generation, _ := strconv.Atoi(match[1]); generation > highest || generation == highest && newer(file, live.path) {
				highest, live = generation, cmp.Or(knownLogs[file], &sessionLog{path: file, session: sessionOf(name), harness: true})
			}
		case strings.HasSuffix(name, ".jsonl") || strings.HasSuffix(name, ".log"):
			d.logs = append(d.logs, &sessionLog{path: file, session: name})
		}
	}
	if live != nil {
		d.logs = []*sessionLog{live}
		if d.name != "." {
			d.children = nil // the subdirectories of a session are not sessions
		}
	}
	return nil
}

func newer(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && (errB != nil || infoA.ModTime().After(infoB.ModTime()))
}

// sessionOf returns the session that a file belongs to. name is relative to the watched folder.
func sessionOf(name string) string {
	if dir := path.Dir(name); dir != "." && harnessLog.MatchString(path.Base(name)) {
		return dir
	}
	return name
}
