import type { z } from 'zod';

/** Schemas by media type. Null stands for any bytes. */
export type Content = Record<string, z.ZodType | null>;

export interface Operation {
  /** Such as "GET /v1/files/{id}". All of them behave alike. */
  routes: string[];
  summary: string;
  /** By default, any key. */
  needs?: 'admin' | 'nothing';
  query?: z.ZodObject;
  headers?: z.ZodObject;
  body?: Content;
  /** By status. */
  replies: Record<string, Content>;
  /** By default, problem details. */
  errors?: Content;
}

export const json = (schema: z.ZodType): Content => ({ 'application/json': schema });

type Maker<Schema extends z.ZodType> = (...given: never[]) => z.input<Schema>;

/** Compiles only while the schema fits what the function returns. */
export const fitting = <Schema extends z.ZodType>(_make: Maker<Schema>, schema: Schema): Schema => schema;

export const jsonFrom = <Schema extends z.ZodType>(make: Maker<Schema>, schema: Schema): Content =>
  json(fitting(make, schema));
