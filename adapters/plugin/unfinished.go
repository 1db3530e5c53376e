package plugin

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/longhaul/longhaul/internal/pure/text"
	"github.com/longhaul/longhaul/task"
)

// Unfinished is for a host that can give its model another round when that stops. It
// returns what to tell the model, or "" to let it go.
//
// It asks for a round only if the session has worked on a task, by [ToolUse.WorkedOnTask],
// whose step is open and waits for no person. It asks again only once that has made progress.
func (p *Plugin) Unfinished(ctx context.Context, sessionID string) (message string, err error) {
	if err := p.checkInitialized(); err != nil || p.opts.Tasks == nil || p.sessionKey(sessionID) == "" {
		return "", err
	}
	known := p.sessions.read(p.sessionKey(sessionID))
	if len(known) == 0 || known[0].WorkedOn == "" || !p.canRead(ctx, "", known[0].WorkedOn) {
		return "", nil
	}
	st, err := p.opts.Tasks.Reader().Status(ctx, known[0].WorkedOn)
	if err != nil || st.Task.Status != task.Active || st.Away || len(st.Task.Needs())+len(st.Task.Waiting()) > 0 {
		return "", err
	}
	progress := progressOf(st)
	err = p.sessions.update(ctx, p.sessionKey(sessionID), func(s *session) {
		if s.Prompted != progress {
			s.Prompted, message = progress, p.goOn(st)
		}
	})
	if err != nil { // a round that is not on record could be asked for without end
		return "", err
	}
	return message, nil
}

// progressOf changes with the step, its content and what blocks it, but not by running the same checks again.
func progressOf(st task.StatusResult) string {
	plan := st.Task.Work.Plan
	kinds := each(st.Blockers, func(b task.Blocker) task.BlockerKind { return b.Kind })
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendln(nil, st.Task.ID, st.Task.StepID, len(st.Task.Decisions), st.Fingerprint, kinds,
		plan.Count(task.SubtaskDone), plan.Count(task.SubtaskSkipped))))
}

func (p *Plugin) goOn(st task.StatusResult) string {
	left := strings.Join(each(st.Blockers, func(b task.Blocker) string { return b.Message }), "; ")
	if left == "" {
		left = "nothing blocks it, so finish its work and call " + taskPrefix + string(task.ActionAdvance)
	}
	return text.Brief(fmt.Sprintf("Step %s of task %s is still open: %s", st.Task.StepID, st.Task.ID, left), 1000) +
		". Go on with it. If you cannot, say why and stop."
}
