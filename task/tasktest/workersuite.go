package tasktest

import (
	"testing"
	"time"

	"github.com/longhaul/longhaul/internal/pure/expect"
	"github.com/longhaul/longhaul/task"
	"github.com/longhaul/longhaul/task/repo"
	"github.com/longhaul/longhaul/task/store"
)

func (s storeSuite) queues() {
	queue, ok := s.store.(store.Queue)
	if !ok {
		s.t.Skip("the store is no Queue")
	}
	ctx, revisions := s.t.Context(), map[string]task.Revision{}
	put := func(id string, day int, e store.QueueEntry) store.QueueEntry {
		u := update(id, id, revisions[id])
		e.TaskID, e.CreatedAt = id, time.Date(2030, time.January, day, 0, 0, 0, 1000, time.UTC)
		u.Entry = e
		revisions[id] = s.save(u)
		return e
	}
	ids := func(q store.QueueQuery) (ids []string) {
		for _, e := range must[[]store.QueueEntry](s.t)(queue.Queued(ctx, q)) {
			ids = append(ids, e.TaskID)
		}
		return ids
	}
	work := store.QueueQuery{Lane: store.LaneWork, Limit: 10}
	put("c", 3, store.QueueEntry{Lane: store.LaneWork, Awaits: "gone"})
	put("b", 3, store.QueueEntry{Lane: store.LaneWork})
	oldest := put("z", 2, store.QueueEntry{Lane: store.LaneWork, Machine: "here"})
	put("first", 1, store.QueueEntry{Lane: store.LaneLand})
	put("next", 1, store.QueueEntry{Lane: store.LaneWork, Awaits: "first"})
	expect.Equal(s.t, ids(work), []string{"z", "b", "c"}, "a lane is oldest first, without those that wait")
	expect.Equal(s.t, must[[]store.QueueEntry](s.t)(queue.Queued(ctx, work))[0], oldest, "an entry")
	expect.Equal(s.t, ids(store.QueueQuery{Lane: store.LaneWork, After: oldest, Limit: 1}), []string{"b"}, "a later page")

	put("first", 1, store.QueueEntry{Lane: store.LaneWatch})
	expect.Equal(s.t, ids(work), []string{"z", "b", "c"}, "the lane after a change that settles nothing")
	put("first", 1, store.QueueEntry{Settled: true})
	put("late", 4, store.QueueEntry{Lane: store.LaneWork, Awaits: "first"})
	expect.Equal(s.t, ids(work), []string{"next", "z", "b", "c", "late"}, "the lane once the awaited task has settled")

	must[map[string]time.Duration](s.t)(queue.CheckIn(ctx, "there"))
	silence := must[map[string]time.Duration](s.t)(queue.CheckIn(ctx, "here"))
	expect.Equal(s.t, len(silence), 2, "how many machines have checked in")
	expect.Equal(s.t, silence["here"], 0, "the silence of the one that asks")
}

func (s storeSuite) transcripts() {
	store, ok := s.store.(task.TranscriptStore)
	if !ok {
		s.t.Skip("the store is no TranscriptStore")
	}
	s.save(update("t", "T", ""))
	read := func(call int, offset int64) string {
		return string(must[[]byte](s.t)(store.Transcript(s.t.Context(), "t", call, offset)))
	}
	expect.Equal(s.t, read(1, 0), "", "a transcript that has not begun")
	for _, part := range []struct {
		offset int64
		data   string
	}{{0, "one\x00"}, {4, "\xff"}, {4, "\xfftwo"}, {8, "three"}} {
		expect.NoError(s.t, store.AppendTranscript(s.t.Context(), "t", 1, part.offset, []byte(part.data)))
	}
	expect.Equal(s.t, read(1, 0), "one\x00\xfftwothree", "a transcript, with a part that was sent again")
	expect.Equal(s.t, read(1, 6), "wothree", "its end")
	expect.Equal(s.t, read(1, 99)+read(2, 0), "", "what lies past the end, and another call's")
}

// A CourierFixture is two machines, each with a clone of one remote that has a commit.
type CourierFixture struct {
	// Here and There need not have main checked out.
	Here, There ProjectFixture
	// Base is what both call the remote's branch.
	Base string
}

// TestCourier checks the methods of [task.Workspace] and [task.BranchRepo] by which a branch task moves between machines.
func TestCourier(t *testing.T, f CourierFixture) {
	ctx := t.Context()
	here, there := f.Here.Workspace, f.There.Workspace
	upstream := must[repo.Upstream](t)(here.Upstream(ctx, f.Here.Dir, f.Base))
	workdir, base, err := there.FindClone(ctx, upstream)
	expect.NoError(t, err)
	expect.Equal(t, workdir+" "+base, f.There.Dir+" "+f.Base, "the other machine's clone")
	_, _, err = there.FindClone(ctx, repo.Upstream{Remote: "example.com/other", Branch: upstream.Branch})
	expect.Error(t, err, task.ErrForbidden, "looking for a remote that no clone has")

	ours, theirs := here.Branch(f.Here.Dir, "t", f.Base), there.Branch(workdir, "t", base)
	_, _, err = ours.Checkout(ctx, suiteBranch, must[string](t)(ours.BaseTip(ctx, true)))
	expect.NoError(t, err)
	series, serial := "", 0
	send := func(sender, receiver repo.BranchRepo) {
		from, to := sender.Carrier(), receiver.Carrier()
		parcel := must[repo.Parcel](t)(from.Pack(ctx, "t", sender.Dir(), nil))
		parcel.Series, parcel.Serial = series, serial
		series, serial = "t-1", serial+1 // the first is as an earlier release sent it
		expect.NoError(t, from.Publish(ctx, "t", sender.Dir(), parcel))
		must[[]string](t)(to.Unpack(ctx, "t", receiver.Dir(), suiteBranch, parcel, nil))
		expect.Equal(t, must[repo.Head](t)(receiver.Head(ctx)).Commit, parcel.Commit, "HEAD after Unpack")
		expect.Equal(t, must[repo.Snapshot](t)(receiver.Snapshot(ctx, nil)).Tree, parcel.Fingerprint, "the content after Unpack")
	}
	f.Here.Write(ours.Dir(), "committed", "1\n")
	must[[]string](t)(ours.Checkpoint(ctx, "Checkpoint\n", nil))
	f.Here.Write(ours.Dir(), "draft", "2\n")
	send(ours, theirs)
	f.There.Write(theirs.Dir(), "draft", "3\n")
	send(theirs, ours)
	expect.Equal(t, f.Here.Read(ours.Dir(), "draft"), "3\n", "the work that has come back")

	carrier := theirs.Carrier()
	f.There.Write(theirs.Dir(), "draft", "never published\n")
	_, err = carrier.Discard(ctx, "t", theirs.Dir(), suiteBranch, false)
	expect.Error(t, err, task.ErrConflict, "Discard of a copy with unpublished changes")
	f.There.Write(theirs.Dir(), "draft", "3\n")
	must[repo.Removal](t)(carrier.Discard(ctx, "t", theirs.Dir(), suiteBranch, false))
	expect.Equal(t, theirs.Exists(), false, "a work tree after Discard")
}
