package orchestrate

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/longhaul/longhaul/task"
)

// WorkerOptions holds a [Worker]'s optional settings.
type WorkerOptions struct {
	// Tasks is how many it runs at once. Zero means twice [DriverOptions.Workers], so
	// that no agent is idle while checks run. A task that is landing does not count.
	Tasks int
	// Land puts a worker's branch tasks on their base once they are completed, also by a person's
	// decision. Their work trees stay until [Orchestrator.Prune].
	Land bool
	// UntilIdle ends the run once no worker has anything left to do.
	UntilIdle bool
	// TakeOverAfter, if set, lets it take the tasks of a machine that has been silent
	// for so long, by the store's clock. That needs a [task.Queue], and at least 6 seconds.
	TakeOverAfter time.Duration
}

// A Worker runs the tasks of a pool that are ready, oldest first, with nobody there.
//
// It never takes a task that works in place, is paused, or that anyone but a worker
// has begun, by editing its files or by a call such as Verify. Give such a task to [Driver.Run].
// A worker keeps nothing outside the store, so any number may run, on one machine or
// on many, and each may be killed at any point.
type Worker struct {
	driver *Driver
	opts   WorkerOptions
}

// NewWorker returns a Worker. Its driver's Workers is the limit on agents over all its tasks, and
// its Budget holds for each. Its Outbox also gets one reminder of a stop that has stood for a day. opts may be nil.
func NewWorker(d *Driver, opts *WorkerOptions) (*Worker, error) {
	w := &Worker{d, *cmp.Or(opts, &WorkerOptions{})}
	switch {
	case d == nil || d.orchestrator == nil || w.opts.Tasks < 0:
		return nil, task.Errorf(task.ErrInvalid, "a worker needs a driver, and its number of tasks cannot be negative")
	case w.opts.TakeOverAfter != 0 && w.opts.TakeOverAfter < presumedAlive:
		return nil, task.Errorf(task.ErrInvalid, "a machine must be silent for at least %s before its tasks are taken over", presumedAlive)
	}
	w.opts.Tasks = cmp.Or(w.opts.Tasks, 2*d.opts.Workers)
	return w, nil
}

// A WorkResult is what is left in the pool once the workers are idle.
type WorkResult struct {
	Inbox []task.InboxItem
	// Unfinished holds the ids of the tasks that are neither completed nor cancelled, with those that
	// no worker takes. One that waits to land is only in Inbox, so all is delivered once both are empty.
	Unfinished []string
}

// Run works until ctx ends, or with [WorkerOptions.UntilIdle] until there is nothing to do. When ctx
// ends it stops its agents, publishes their work for other machines, and returns ctx's error.
//
// It waits out a store or a remote that is unavailable: with UntilIdle for [DriverOptions.Patience], else for ever.
func (w *Worker) Run(ctx context.Context) (WorkResult, error) {
	if w == nil || w.driver == nil {
		return WorkResult{}, task.Errorf(task.ErrInvalid, "this Worker is empty; make one with orchestrate.NewWorker")
	}
	s := &shift{
		Worker: w, backlog: w.driver.orchestrator.coordinator.Backlog(), seats: make(chan struct{}, w.driver.opts.Workers),
		reports: make(chan report), busy: map[string]task.Lane{}, setAside: map[string]setback{}, mends: map[string]int{},
	}
	ctx, stop := context.WithCancel(ctx)
	var stopCheckingIn func()
	s.presence, stopCheckingIn = checkInMeanwhile(ctx, s.backlog)
	defer stopCheckingIn()
	err := s.checkCanTakeOver()
	if err == nil {
		err = s.loop(ctx)
	}
	if err == nil {
		defer stop()
		return s.result(ctx)
	}
	stop()
	for len(s.busy) > 0 {
		_ = s.takeIn(<-s.reports) // the first error is the one that counts
	}
	return WorkResult{}, err
}

// A shift is one run of a worker. Only its loop uses the fields from busy on.
type shift struct {
	*Worker
	backlog  *task.Backlog
	presence *presence
	seats    chan struct{}
	reports  chan report
	// landings maps each base to a channel with one place, so that the task which has waited longest lands first.
	landings sync.Map
	// busy says what is being done for each task. The round of those that wait for a person is under "".
	busy map[string]task.Lane
	// setAside holds the tasks that could not be taken or finished just now. The backlog itself is under "".
	setAside map[string]setback
	// mends counts each task's landings in a row that have sent it back to work.
	mends map[string]int
}

// A report is what a shift's goroutine tells its loop.
type report struct {
	taskID string
	// landing says that it goes on, and has made room for another task.
	landing bool
	// passedOver is set if the task was not there for the taking, and sentBack if its landing gave it a step to mend.
	passedOver, sentBack bool
	err                  error
}

// A setback says when to try again, and since when it has been the same error.
type setback struct {
	err          error
	since, until time.Time
}

// A worker looks for work every pollInterval and at those who wait for a person every
// roundInterval, but spends no more than one part in thrift of its time on either.
const (
	roundInterval = time.Minute
	thrift        = 200
	maxPoll       = 15 * time.Second
)

func (s *shift) loop(ctx context.Context) error {
	for nextRound := time.Now(); ; {
		if _, busy := s.busy[""]; !busy && !time.Now().Before(nextRound) {
			s.busy[""], nextRound = task.LaneWatch, time.Now().Add(roundInterval)
			go func() {
				s.round(ctx)
				s.reports <- report{}
			}()
		}
		began := time.Now()
		expectMore, err := s.fill(ctx)
		if err := cmp.Or(ctx.Err(), s.noteSetback("", err)); err != nil {
			return err
		}
		if s.opts.UntilIdle && len(s.busy) == 0 && !expectMore && err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(max(pollInterval, thrift*time.Since(began)), maxPoll)):
		case r := <-s.reports:
			if err := s.takeIn(r); err != nil {
				return err
			}
		}
	}
}

func (s *shift) count(lane task.Lane) (n int) {
	for _, busy := range s.busy {
		if busy == lane {
			n++
		}
	}
	return n
}

// fill starts on as many tasks as there is room for. expectMore is set if work that it has left may lead to more.
func (s *shift) fill(ctx context.Context) (expectMore bool, err error) {
	lanes := []task.Lane{task.LaneWork}
	if s.opts.Land {
		lanes = []task.Lane{task.LaneLand, task.LaneWork}
	}
	full := func(lane task.Lane) bool { return s.count(lane) >= s.opts.Tasks }
	for e, err := range s.backlog.Entries(ctx, slices.DeleteFunc(lanes, full)...) {
		if err != nil {
			return false, err
		}
		aside := s.setAside[e.TaskID]
		switch mayTake, mayChange := s.judgeHolder(e.Machine); {
		case e.Lane == task.LaneWork && full(e.Lane):
			return true, nil
		case s.busy[e.TaskID] != "" || full(e.Lane):
		case !mayTake:
			expectMore = expectMore || mayChange
		case time.Now().Before(aside.until):
			expectMore = expectMore || errors.Is(aside.err, task.ErrUnavailable)
		default:
			expectMore = s.begin(ctx, e) || expectMore
		}
	}
	return expectMore, nil
}

// begin starts on a task, and reports whether another driver is at it instead.
func (s *shift) begin(ctx context.Context, e task.QueueEntry) (othersAreAtIt bool) {
	o := s.driver.orchestrator
	res, err := o.tasks.Get(ctx, e.TaskID)
	release := func() {}
	if err == nil {
		if release, err = o.worktrees.TryLockDriver(ctx, repoOf(res.Task)); errors.Is(err, task.ErrConflict) {
			return true
		}
	}
	s.busy[e.TaskID] = e.Lane
	mends := s.mends[e.TaskID]
	go func() {
		r := report{err: err}
		if err == nil {
			r = s.work(ctx, e, mends)
			release()
		}
		r.taskID = e.TaskID
		s.reports <- r
	}()
	return false
}

// takeIn returns an error that ends the shift.
func (s *shift) takeIn(r report) error {
	if r.landing {
		s.busy[r.taskID] = task.LaneLand
		return nil
	}
	delete(s.busy, r.taskID)
	switch {
	case r.taskID == "":
		return nil
	case errors.Is(r.err, errUnmetered):
		return r.err
	case r.passedOver:
		s.setAside[r.taskID] = setback{until: time.Now().Add(pollInterval)}
		return nil
	case r.sentBack:
		s.mends[r.taskID]++
	case r.err == nil:
		delete(s.mends, r.taskID)
	}
	for id, aside := range s.setAside {
		if aside.err == nil { // it may have waited for this one
			delete(s.setAside, id)
		}
	}
	return s.noteSetback(r.taskID, r.err)
}

// noteSetback says what has gone wrong, once, and returns it if the shift must end for it.
func (s *shift) noteSetback(taskID string, err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		delete(s.setAside, taskID)
		return nil
	}
	now, aside, passing := time.Now(), s.setAside[taskID], errors.Is(err, task.ErrUnavailable)
	if aside.err == nil || passing != errors.Is(aside.err, task.ErrUnavailable) {
		aside.since = now
		s.driver.say(Progress{TaskID: taskID, Message: "set aside for now: " + err.Error(), Ended: true})
	}
	aside.err, aside.until = err, now.Add(min(max(now.Sub(aside.since), pollInterval), roundInterval))
	s.setAside[taskID] = aside
	if passing && s.opts.UntilIdle && now.Sub(aside.since) >= s.driver.opts.Patience || !passing && taskID == "" {
		return err
	}
	return nil
}

func (s *shift) result(ctx context.Context) (res WorkResult, err error) {
	tasks := s.driver.orchestrator.tasks
	summaries, err := tasks.List(ctx)
	if err != nil {
		return res, err
	}
	for _, summary := range summaries {
		if !summary.Status.Finished() {
			res.Unfinished = append(res.Unfinished, summary.ID)
		}
	}
	res.Inbox, err = tasks.Reader().Inbox(ctx)
	return res, err
}
