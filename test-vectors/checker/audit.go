package main

// A finding's id is empty for the table as a whole, and for a row that has none.
type finding struct {
	code code
	id   string
}

// A table is rows and what they are held against, as in spec/seal.md, "Auditing". Its seal is nil if
// that is malformed. Its methods give the finding on the whole first, and then those of each row in turn.
type table struct {
	ring  []ringKey
	name  string
	rows  []row
	seal  *seal
	state *sealState
	log   sealLog
}

// leaves reports whether every row has one.
func (t table) leaves() (leaves []keyedLeaf, complete bool) {
	for _, r := range t.rows {
		hash := r.hash(t.seal.coversText)
		if hash == nil || r.id == "" {
			return nil, false
		}
		leaves = append(leaves, keyedLeafOf(r.id, hash))
	}
	return leaves, true
}

// audit checks every pin's signature, though the specification lets a verifier skip some.
func (t table) audit(listText *string) []finding {
	if verdict := t.accept(); verdict != accepted {
		findings, _ := t.rowFindings(nil)
		return append([]finding{{verdict, ""}}, findings...)
	}
	var allowed *allowance
	if listText != nil {
		if list := t.seal.readList(*listText, t.log); list != nil {
			allowed = t.log.allowance(t.seal, list)
		}
	}
	findings, differs := t.rowFindings(allowed)
	if allowed == nil {
		leaves, complete := t.leaves()
		differs = !complete || !t.seal.hasLeaves(leaves)
	}
	if differs {
		return append([]finding{{sealMismatch, ""}}, findings...)
	}
	return findings
}

func (t table) accept() code { return acceptSeal(t.seal, t.ring, t.name, t.state, t.log) }

// rowFindings reports whether any of them is against the seal. With a nil allowance, none is.
func (t table) rowFindings(allowed *allowance) (findings []finding, differs bool) {
	against := func(verdict code, id string) {
		if verdict != accepted {
			findings, differs = append(findings, finding{verdict, id}), true
		}
	}
	seen := map[string]bool{}
	for _, r := range t.rows {
		findings = append(findings, t.ownFindings(r, seen[r.id])...)
		switch {
		case allowed == nil:
		case r.id == "" || seen[r.id]:
			against(rowAdded, r.id)
		default:
			against(allowed.judge(r.id, r.hash(t.seal.coversText)), r.id)
		}
		seen[r.id] = true
	}
	if allowed != nil {
		for id := range allowed.tree {
			if !seen[id] && !allowed.allows(id, absent) {
				against(rowMissing, id)
			}
		}
	}
	return findings, differs
}

// read is a verified read of the rows with one proof.
func (t table) read(proofText string) []finding {
	if verdict := t.accept(); verdict != accepted {
		return []finding{{verdict, ""}}
	}
	proved := t.seal.readProof(proofText)
	if proved == nil {
		return []finding{{proofInvalid, ""}}
	}
	allowed := t.log.allowance(t.seal, proved)
	var findings []finding
	seen := map[string]bool{}
	for _, r := range t.rows {
		if own := t.ownFindings(r, seen[r.id]); own != nil {
			findings = append(findings, own...)
		} else if proved[r.id] == absent {
			findings = append(findings, finding{sealMismatch, r.id})
		} else if verdict := allowed.judge(r.id, r.hash(t.seal.coversText)); verdict != accepted {
			findings = append(findings, finding{verdict, r.id})
		}
		seen[r.id] = true
	}
	return findings
}

// ownFindings are those that need no seal: the row's verdict, and then that on its id (spec/codes.md).
func (t table) ownFindings(r row, repeated bool) []finding {
	var findings []finding
	verdict := r.verify(t.ring, t.name, t.seal == nil || t.seal.coversText)
	if verdict != accepted && verdict != idMissing {
		findings = append(findings, finding{verdict, r.id})
	}
	if r.id == "" {
		findings = append(findings, finding{idMissing, ""})
	} else if repeated {
		findings = append(findings, finding{duplicateID, r.id})
	}
	return findings
}
