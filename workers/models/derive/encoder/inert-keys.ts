// The keys of config.json that do not change what an encoder computes when it is served.

const groups = {
  provenance: `transformers_version name_or_path model_name finetuning_task task_specific_params
    transformers.js_config unsloth_version unsloth_fixed language languages`,
  training: `initializer_range gradient_checkpointing tie_weights_ tie_word_embeddings tie_encoder_decoder
    tf_legacy_loss loss_type`,
  // The graph is float32, and each of these gives the same values by another route.
  execution: `dtype torch_dtype use_bfloat16 attn_implementation chunk_size_feed_forward torchscript use_cache
    return_dict output_attentions output_hidden_states output_past xla_device`,
  readByTasks: `label2id problem_type tokenizer_class do_lower_case sentence_transformers
    sbert_ce_default_activation_function`,
  // From Google's first checkpoints. No release of transformers has read them.
  vestigial: `directionality pooler_fc_size pooler_num_attention_heads pooler_num_fc_layers
    pooler_size_per_head pooler_type`,
  // Older releases wrote these into every file.
  generation: `bad_words_ids begin_suppress_tokens diversity_penalty do_sample early_stopping
    encoder_no_repeat_ngram_size eos_token_ids exponential_decay_length_penalty length_penalty max_length
    min_length no_repeat_ngram_size num_beam_groups num_beams num_return_sequences output_scores prefix
    remove_invalid_values repetition_penalty return_dict_in_generate suppress_tokens temperature top_k top_p
    typical_p`,
};

const listed = new Set(Object.values(groups).flatMap((keys) => keys.split(/\s+/)));

export const isInertKey = (key: string): boolean => listed.has(key) || /^_|dropout|_token_id$/.test(key);
