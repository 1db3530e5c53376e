package plugin

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/longhaul/longhaul/inject"
	"github.com/longhaul/longhaul/internal/pure/lru"
	"github.com/longhaul/longhaul/internal/system/filelock"
	"github.com/longhaul/longhaul/workflow"
)

// maxSessions is the most sessions that are remembered. A forgotten session merely gets its whole context again.
const maxSessions = 1000

// A session is what is remembered of one conversation.
type session struct {
	Seen     inject.Seen      `json:"seen"`
	Workflow workflow.Session `json:"workflow"`
	// Reminder is the reminder of the current turn. A transient host needs it again on every model call.
	Reminder string `json:"reminder,omitempty"`
	// KnowsProject is set once the policy and trackers have been sent as context.
	KnowsProject bool `json:"knows_project,omitempty"`
	// WorkedOn is the task that the session last worked on. Prompted is that task's progress when the session
	// was last told to continue.
	WorkedOn string `json:"worked_on,omitempty"`
	Prompted string `json:"prompted,omitempty"`
	// Marks holds the mark of each block that later ones build on.
	Marks []string `json:"marks,omitempty"`
}

// sessions remembers sessions in memory, or in files if dir is set.
type sessions struct {
	dir    string
	memory *lru.Cache[*liveSession]
}

type liveSession struct {
	sync.Mutex
	session
}

// update calls change on a session, with other callers locked out. An empty id stands for a new session
// that is not remembered.
func (s sessions) update(ctx context.Context, id string, change func(*session)) error {
	switch {
	case id == "":
		change(&session{})
	case s.dir != "":
		return s.updateFile(ctx, id, change)
	default:
		var live *liveSession
		s.memory.Update(id, func(slot **liveSession) {
			if *slot == nil {
				*slot = &liveSession{}
			}
			live = *slot
		})
		live.Lock()
		defer live.Unlock()
		change(&live.session)
	}
	return nil
}

// read returns one session, or all if id is empty.
func (s sessions) read(id string) (found []session) {
	if s.dir != "" {
		files := []string{s.file(id)}
		if id == "" {
			files = s.files()
		}
		return each(files, func(file string) session { one, _ := readSession(file); return one })
	}
	lives := []*liveSession{s.memory.Get(id)}
	if id == "" {
		lives = s.memory.Values()
	}
	for _, live := range lives {
		if live != nil {
			live.Lock()
			found = append(found, live.session)
			live.Unlock()
		}
	}
	return found
}

func (s sessions) file(id string) string {
	return filepath.Join(s.dir, fmt.Sprintf("%.12x.json", sha256.Sum256([]byte(id))))
}

func (s sessions) files() (files []string) {
	entries, _ := os.ReadDir(s.dir) // until there is a session there is no directory
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".json" {
			files = append(files, filepath.Join(s.dir, entry.Name()))
		}
	}
	return files
}

// readSession returns a session and the bytes that it was read from. A missing or damaged file gives a new session.
func readSession(file string) (s session, saved []byte) {
	saved, err := os.ReadFile(file)
	if err != nil || json.Unmarshal(saved, &s) != nil {
		return session{}, nil
	}
	return s, saved
}

func (s sessions) updateFile(ctx context.Context, id string, change func(*session)) error {
	file := s.file(id)
	// Sessions share sixteen locks, so that lock files do not pile up.
	unlock, err := filelock.Lock(ctx, filepath.Join(s.dir, filepath.Base(file)[:1]+".lock"))
	if err != nil {
		change(&session{})
		return err
	}
	defer unlock()
	state, saved := readSession(file)
	change(&state)
	data, err := json.Marshal(state)
	if err != nil || bytes.Equal(data, saved) {
		return err
	}
	if saved == nil {
		s.forgetOldest()
	}
	return os.WriteFile(file, data, 0o600)
}

func (s sessions) forgetOldest() {
	files := s.files()
	if len(files) < maxSessions {
		return
	}
	changed := map[string]time.Time{}
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			changed[file] = info.ModTime()
		}
	}
	slices.SortFunc(files, func(a, b string) int { return changed[a].Compare(changed[b]) })
	for _, file := range files[:len(files)-maxSessions*9/10] {
		_ = os.Remove(file) // it is tried again with the next new session
	}
}
