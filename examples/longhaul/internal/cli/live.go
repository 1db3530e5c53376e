package cli

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/longhaul/longhaul/internal/pure/pace"
	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/orchestrate"
)

// liveLines shows a worker's progress. On a terminal, each running task has one line
// that is drawn again, below the lines that stay. Elsewhere every line stays.
type liveLines struct {
	*console
	onTerminal bool
	stop       func()

	mu      sync.Mutex
	running map[string]liveLine
	drawn   int
}

type liveLine struct {
	text  string
	since time.Time
}

// maxLive keeps the lines that are drawn again within any terminal's height.
const maxLive = 16

func newLiveLines(ctx context.Context, c *console) *liveLines {
	l := &liveLines{console: c, running: map[string]liveLine{}, stop: func() {}}
	if _, l.onTerminal = terminalWidth(c.stdout); l.onTerminal {
		l.stop = pace.Every(ctx, time.Second, func(context.Context) { l.redraw(func() {}) })
	}
	return l
}

func (l *liveLines) show(p orchestrate.Progress) {
	line := strings.TrimSpace(path.Join(p.TaskID, p.StepID, p.SubtaskID) + "  " + p.Message)
	l.redraw(func() {
		if !l.onTerminal || p.Ended || strings.HasPrefix(p.Message, "warning: ") || strings.HasPrefix(p.Message, "failed: ") {
			fmt.Fprintf(l.stdout, "%s  %s\n", time.Now().Format(time.TimeOnly), text.Printable(line))
		}
		l.running[p.TaskID] = liveLine{line, time.Now()}
		if p.Ended {
			delete(l.running, p.TaskID)
		}
	})
}

// redraw calls change while the live lines are off the screen.
func (l *liveLines) redraw(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.drawn > 0 {
		// Line by line, since some terminals save a screen that is cleared from its top.
		fmt.Fprint(l.stdout, strings.Repeat("\x1b[F\x1b[K", l.drawn))
	}
	change()
	if !l.onTerminal {
		return
	}
	var lines []string
	for _, id := range slices.Sorted(maps.Keys(l.running)) {
		lines = append(lines, fmt.Sprintf("%8s  %s", time.Since(l.running[id].since).Round(time.Second), l.running[id].text))
	}
	if len(lines) > maxLive {
		lines = append(lines[:maxLive], fmt.Sprintf("and %d more", len(lines)-maxLive))
	}
	width, _ := terminalWidth(l.stdout)
	for _, line := range lines {
		fmt.Fprintln(l.stdout, text.Head(text.Printable(line), max(width, 20)-1)) // a line that wrapped could not be taken back
	}
	l.drawn = len(lines)
}

func (l *liveLines) close() {
	l.stop()
	l.redraw(func() { clear(l.running) })
}
