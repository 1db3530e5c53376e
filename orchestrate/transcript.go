package orchestrate

import (
	"context"
	"sync"
	"time"

	"github.com/longhaul/longhaul/internal/pure/clip"
	"github.com/longhaul/longhaul/internal/pure/pace"
	"github.com/longhaul/longhaul/internal/pure/secret"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// A transcript keeps the start of a call as it happens, and its end once it is over.
const (
	transcriptHead = 256 << 10
	transcriptTail = 64 << 10
	flushInterval  = 500 * time.Millisecond
)

// A transcript is an [io.Writer] that never holds an agent up for the store.
type transcript struct {
	store        func(offset int64, data []byte) error
	stopFlushing func()
	// stored counts the bytes that the store has.
	stored int

	mu   sync.Mutex
	head []byte
	rest *clip.Buffer
}

func newTranscript(ctx context.Context, co task.Coordinator, begun task.Event, brief string) *transcript {
	brief = secret.FromEnv(co.Environ()).Mask(brief)
	t := &transcript{
		store: func(offset int64, data []byte) error { return co.AppendTranscript(ctx, begun, offset, data) },
		rest:  clip.New(0, transcriptTail),
		head:  []byte("=== Brief\n" + text.Head(text.Redact(brief), transcriptHead/4) + "\n\n=== Agent\n"),
	}
	t.stopFlushing = pace.Every(ctx, flushInterval, func(context.Context) {
		_ = t.flush() // the next one sends it again
	})
	return t
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fits := min(len(p), transcriptHead-len(t.head))
	t.head = append(t.head, p[:fits]...)
	_, err := t.rest.Write(p[fits:])
	return len(p), err
}

func (t *transcript) flush() error {
	t.mu.Lock()
	news := t.head[t.stored:]
	t.mu.Unlock()
	if len(news) == 0 {
		return nil
	}
	err := t.store(int64(t.stored), news)
	if err == nil {
		t.stored += len(news)
	}
	return err
}

// close stores what is left, and why the call failed if it did.
func (t *transcript) close(failure string) (warnings []string) {
	t.stopFlushing()
	t.head = append(t.head, t.rest.String()...)
	if failure != "" {
		t.head = append(t.head, "\n\n=== Failed\n"+text.Brief(failure, 2000)+"\n"...)
	}
	if err := t.flush(); err != nil {
		return []string{"the transcript is not whole: " + err.Error()}
	}
	return nil
}
