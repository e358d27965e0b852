package main

// maxCount is the largest sequence number or count of rows.
const maxCount = 1<<53 - 1

// fields reads the members of an object by type. It remembers a fault, so that a format whose faults
// share one code needs one test, at the end.
type fields struct {
	object
	broken bool
}

// fieldsOfFile is broken from the start if the text is no JSON object within the limit.
func fieldsOfFile(text string, limit int) *fields {
	members, err := readFile(text, limit, false)
	return &fields{members, err != nil}
}

// fieldsOfLine is the same for one of a file's JSON Lines, which has no byte order mark of its own.
func fieldsOfLine(line string, limit int) *fields {
	members, err := readObject(line, false)
	return &fields{members, err != nil || len(line) > limit}
}

func (f *fields) require(holds bool) { f.broken = f.broken || !holds }

func (f *fields) text(name string) string {
	s, isString := f.get(name).(string)
	f.require(isString)
	return s
}

func (f *fields) optionalText(name string) *string {
	if f.get(name) == nil {
		return nil
	}
	s := f.text(name)
	return &s
}

func (f *fields) nonEmpty(name string) string {
	s := f.text(name)
	f.require(s != "")
	return s
}

func (f *fields) hash(name string) string {
	s := f.text(name)
	f.require(hashForm.MatchString(s))
	return s
}

// hashOrNull requires the member, and returns the empty string for null.
func (f *fields) hashOrNull(name string) string {
	if f.has(name) && f.get(name) == nil {
		return ""
	}
	return f.hash(name)
}

// digests reads an array of hashes.
func (f *fields) digests(name string) []digest {
	var digests []digest
	for _, item := range f.array(name) {
		d := readDigest(item)
		f.require(d != nil)
		digests = append(digests, d)
	}
	return digests
}

func (f *fields) time(name string) int64 {
	seconds, _, isTime := readTime(f.text(name))
	f.require(isTime)
	return seconds
}

func (f *fields) integer(name string, least, most int64) int64 {
	n, isInteger := integer(f.get(name))
	f.require(isInteger && least <= n && n <= most)
	return n
}

func (f *fields) boolean(name string) bool {
	b, isBool := f.get(name).(bool)
	f.require(isBool)
	return b
}

func (f *fields) array(name string) []any {
	items, isArray := f.get(name).([]any)
	f.require(isArray)
	return items
}

func (f *fields) members(name string) object {
	o, isObject := f.get(name).(object)
	f.require(isObject)
	return o
}

// texts reads an object of strings.
func (f *fields) texts(name string) map[string]string {
	inner := fields{object: f.members(name)}
	texts := map[string]string{}
	for name := range inner.object {
		texts[name] = inner.text(name)
	}
	f.require(!inner.broken)
	return texts
}

func (f *fields) ed25519Signature(name string) []byte {
	signature, isBase64 := strictBase64(f.text(name))
	f.require(isBase64 && len(signature) == 64)
	return signature
}
