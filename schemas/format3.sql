-- Takes the facts from store format 2 to 3. Ids and columns follow the conventions of facts.sql.

-- Earlier releases kept secrets. The two functions are those of src/base/secrets.h.
UPDATE fact_properties SET value = mask_command(value) WHERE key = 'command';
UPDATE fact_source_lines SET text = mask_source(text);
UPDATE fact_frames SET fx_trace = mask_source(fx_trace) WHERE fx_trace NOT NULL;
