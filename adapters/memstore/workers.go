package memstore

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/longhaul/longhaul/task"
)

func inQueueOrder(a, b task.QueueEntry) int {
	return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.TaskID, b.TaskID))
}

// Queued implements [task.Queue].
func (s *Store) Queued(_ context.Context, q task.QueueQuery) (page []task.QueueEntry, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.tasks {
		if e.queued.Lane != q.Lane || inQueueOrder(e.queued, q.After) <= 0 {
			continue
		}
		if awaited, exists := s.tasks[e.queued.Awaits]; !exists || awaited.queued.Settled {
			page = append(page, e.queued)
		}
	}
	slices.SortFunc(page, inQueueOrder)
	return page[:min(len(page), q.Limit)], nil
}

// CheckIn implements [task.Queue], by the system's clock.
func (s *Store) CheckIn(_ context.Context, machine string) (map[string]time.Duration, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, silence := time.Now(), map[string]time.Duration{}
	s.seen = with(s.seen, machine, now)
	for name, at := range s.seen {
		silence[name] = now.Sub(at)
	}
	return silence, nil
}

// AppendTranscript implements [task.TranscriptStore].
func (s *Store) AppendTranscript(_ context.Context, id string, call int, offset int64, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := fmt.Sprint(id, "/", call)
	have := s.transcripts[key]
	s.transcripts = with(s.transcripts, key, append(have[:min(offset, int64(len(have)))], data...))
	return nil
}

// Transcript implements [task.TranscriptStore].
func (s *Store) Transcript(_ context.Context, id string, call int, offset int64) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	have := s.transcripts[fmt.Sprint(id, "/", call)]
	return bytes.Clone(have[min(offset, int64(len(have))):]), nil
}
