package board

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/longhaul/longhaul/task"
)

const (
	maxForm = 1 << 20
	// remembered is how many posts can be recognised as repeats.
	remembered = 256
)

// A post is one submission of a form, however often the browser sends it.
type post struct {
	once sync.Once
	done atomic.Bool
	outcome
	err error
}

// An outcome is what an action tells the person, and where it takes them.
type outcome struct {
	Message  string
	Warnings []string
	// Typed is the person's own text, which a refusal hands back.
	Typed string
	// Drafts names the half-typed text that has been used up.
	Drafts string
	// next is a relative URL that ends in ? or &.
	next string
}

// Refusal is empty if the action was done.
func (p *post) Refusal() string {
	if p.err == nil {
		return ""
	}
	return explain(p.err)
}

type action func(r *http.Request, by task.Actor) (outcome, error)

// acting does an action, and leads on to the next page. After a refusal it shows the form's own page again.
func (b *board) acting(act action, from pageFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		by := b.actor(r)
		if by.By == "" {
			b.show(w, r, from, &post{err: task.Errorf(task.ErrForbidden, "this board is read-only for you")})
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		if err := r.ParseForm(); err != nil {
			b.show(w, r, from, &post{err: task.Errorf(task.ErrInvalid, "the form cannot be read, or is over 1 MiB: %w", err)})
			return
		}
		// Every form names the version that it was drawn for, so the same fields are the same click.
		key := digest(by.By, r.URL.Path, r.Form.Encode())
		var p *post
		b.posts.Update(key, func(slot **post) {
			if *slot == nil || (*slot).done.Load() && (*slot).err != nil { // what was refused may be tried again
				*slot = &post{}
			}
			p = *slot
		})
		p.once.Do(func() {
			defer p.done.Store(true)
			// A second click, or a closed tab, ends the request but must not end a landing.
			p.outcome, p.err = act(r.WithContext(context.WithoutCancel(r.Context())), by)
		})
		if p.err != nil {
			b.show(w, r, from, p)
			return
		}
		redirect(w, p.next+"done="+key)
	}
}

// finishedPost returns the post that a redirect names, or nil.
func (b *board) finishedPost(key string) *post {
	if p := b.posts.Get(key); p != nil && p.done.Load() && p.err == nil {
		return p
	}
	return nil
}

// field returns the text of a form's field, with the line ends that it was typed with.
func field(r *http.Request, name string) string { return typed(r.PostForm.Get(name)) }

func typed(s string) string { return strings.TrimSpace(strings.ReplaceAll(s, "\r\n", "\n")) }
