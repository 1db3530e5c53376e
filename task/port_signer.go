package task

import (
	"context"

	"github.com/longhaul/longhaul/task/repo"
)

// A Signer signs one person's decisions, for an [evidence.Verifier] to check. Package
// adapters/signatures has one for SSH keys, and tasktest.TestSignatures tests an implementation.
//
// A key that an agent can use protects nothing.
type Signer interface {
	// Sign returns a signature over s.Statement, as printable text on one line.
	// An error refuses the decision, so Sign may ask the person first.
	Sign(ctx context.Context, s Signing) (string, error)
}

// A Signing is what is about to be signed. Show it to the person.
type Signing struct {
	// Statement is the text to sign: one line that names the task, step, visit, request,
	// verdict, base commit, tree and checks. The other fields spell that out.
	Statement string
	// Meaning is one sentence, such as "Approve the whole result of task cart".
	Meaning string
	// Base is a commit, and Tree the content that is decided on. Both are empty for an amendment.
	Base, Tree string
	// Changes lead from Base to Tree. For protected files they are only those that are allowed.
	Changes []repo.Change
	// Commands are the step's checks, and Edits all that an amendment changes.
	Commands []string
	Edits    []string
}
