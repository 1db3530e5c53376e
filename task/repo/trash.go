package repo

// A Trash holds the files that would have been lost when a worktree was removed. Those are the files that no
// commit holds and that no setup command, check, git hook or .worktreeinclude created, such as an ignored file
// that someone edited, or a nested .git. Longhaul never deletes a trash.
type Trash struct {
	// From is the root that the worktree had.
	From string
	// Dir is the folder that holds the files now, under the same paths. It is empty after a dry run.
	Dir string
	// Paths are slash-separated and in byte order. One that ends in a slash stands for a whole folder.
	// There are none if nothing had to be kept.
	Paths []string
}

// A Removal is what [BranchRepo.Remove] did, or would do.
type Removal struct {
	// Removed names directories and refs.
	Removed []string
	Trash   Trash
}
